"""Scoring of markers against ground truth by the ENDOTEST rules, and debouncer tuning.

The entry points are `evaluation.score_markers`, `tuning.tune_debouncer` and
`screen.reader.read_screen_markers`.
"""
