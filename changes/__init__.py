"""The vocabulary that capture and apply share."""
