"""Passphrase verification: blind segmentation, enrolment and scoring."""
