"""What makes vLLM's engine fast for Whisper on a CPU."""
