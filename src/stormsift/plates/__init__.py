"""Cloned licence plates: impossible journeys, and the cases, road faults and hits that follow from them."""
