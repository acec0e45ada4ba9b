"""The studies that come with rltrials. They use only its public interface."""
