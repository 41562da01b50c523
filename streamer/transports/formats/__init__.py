"""From the bytes of an audio file to all of its samples. FFmpeg decodes; this package sees that nothing is left out."""
