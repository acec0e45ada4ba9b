"""What leaves a study: paper files, model cards and policies."""
