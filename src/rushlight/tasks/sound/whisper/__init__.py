"""Speech to text by Whisper's method: each window starts where the last one's words ended."""
