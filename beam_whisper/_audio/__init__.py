"""From bytes to 16 kHz windows: decoding, duration, speech detection, cutting."""
