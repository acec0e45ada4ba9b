"""What a run leaves on disk, and the machine that it runs on."""
