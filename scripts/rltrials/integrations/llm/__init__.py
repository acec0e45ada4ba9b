"""Learners that fine-tune a language model."""
