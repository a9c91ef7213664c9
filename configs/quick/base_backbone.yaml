# Boxes from detection files, and appearance from a tiny backbone that learns with the association.
_BASE_: base.yaml
MODEL:
  APPEARANCE:
    SOURCE: backbone
    LAYERS: [res2]
  PIXEL_STD: [58.0, 58.0, 58.0]
  BACKBONE:
    FREEZE_AT: 0
  RESNETS:
    NORM: BN
    OUT_FEATURES: [res2]
    STEM_OUT_CHANNELS: 16
    RES2_OUT_CHANNELS: 32
    WIDTH_PER_GROUP: 8
