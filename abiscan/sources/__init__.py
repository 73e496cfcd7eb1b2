"""What a target names: a local environment, an image or wheels."""
