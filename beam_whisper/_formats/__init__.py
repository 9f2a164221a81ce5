"""One small writer for each file format. All of them work from the JSON record."""
