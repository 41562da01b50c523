"""The ways that audio reaches the engine: files, the microphone, MQTT and the bridges."""
