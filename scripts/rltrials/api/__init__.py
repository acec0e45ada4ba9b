"""What environments and learners are built on, bundled or a user's own."""
