"""The live service: the asyncio tasks between an MQTT broker and the engine."""
