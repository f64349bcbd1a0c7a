"""Turns raw RFID reads into arrivals, moves and departures."""
