"""Files of records: decoding, encoding, scoring, exporting, and where they may lie."""
