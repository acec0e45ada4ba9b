"""What a report says, as plain sentences that every output shares."""
