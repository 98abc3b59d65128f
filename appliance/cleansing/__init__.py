"""Bowel cleansing: pixel classifiers, grades for frames and videos, and profile fitting."""
