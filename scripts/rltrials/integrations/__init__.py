"""The bundled learners and environments, each built on another library or program."""
