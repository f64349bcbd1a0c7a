"""The rfid pipeline."""
