# docs/install.md has the commands that build and run this.
FROM debian:bookworm-slim AS environment

# These only start the build, and stay out of the image.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates make python3-pip \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/gtr-plus
# Just what the environment depends on, so that a change to the code does not rebuild it.
COPY environment.yml pyproject.toml setup.py Makefile ./
COPY configs configs
COPY tools/create_env.py tools/
COPY gtr_plus/__init__.py gtr_plus/

# A build sees no GPU, so this names the CUDA version of the driver to build for. Empty means CPU.
ARG CUDA=""
RUN touch README.md && CONDA_OVERRIDE_CUDA="$CUDA" make setup


FROM debian:bookworm-slim

COPY --from=environment /opt/gtr-plus/.venv /opt/gtr-plus/.venv
COPY . /opt/gtr-plus

# The home holds the caches. Anyone may write there, so that `docker run --user` works too.
RUN useradd --uid 1000 --create-home tracker \
    && install --directory --mode 1777 /home/tracker /data
# PyTorch asks for the name of a user, which such a one would lack.
ENV HOME=/home/tracker USER=tracker PATH=/opt/gtr-plus/.venv/bin:$PATH
USER 1000
WORKDIR /data
CMD ["gtr-plus", "--help"]
