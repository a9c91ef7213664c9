"""Detectors behind one small interface. Subclass `Detector` to track with your own."""

from gtr_plus.detectors.base import Detector, DetectorOutput
from gtr_plus.detectors.files import FileDetector
from gtr_plus.detectors.registry import load_detector

__all__ = ["Detector", "DetectorOutput", "FileDetector", "load_detector"]
