"""Hospitals train one diagnostic model without sharing patient data."""
