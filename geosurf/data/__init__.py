"""Cohorts, their splits and their simulation."""
