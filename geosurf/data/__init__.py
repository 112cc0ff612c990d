"""Cohorts: their store, their splits and their augmentation."""
