"""A precision measurement, in which every systematic moves every bin."""
