"""Kaldi's file formats: tables, data and lang directories, models, trees and FSTs."""
