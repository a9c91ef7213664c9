# Everything that tracking, training and the tests need. `make setup` builds it into .venv,
# with the CUDA builds of PyTorch and Detectron2 where there is a GPU.
name: gtr-plus
channels:
  - conda-forge
dependencies:
  - python=3.13  # the newest that Detectron2 is built for
  - detectron2=0.6
  - pytorch=2.9
  - torchvision=0.24  # the release for this PyTorch; Ultralytics warns about any other
  - setuptools<82  # Detectron2 imports pkg_resources
  - libgl  # OpenCV's wheel links to these two, and servers often lack them
  - libglib
  - pip
  - pip:
      - --editable .[yolo,hf,int8,dev]
