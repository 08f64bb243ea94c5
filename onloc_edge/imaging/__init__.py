"""Arithmetic on pictures that the localizer and the engines share."""
