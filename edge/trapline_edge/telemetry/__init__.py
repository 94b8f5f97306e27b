"""The wire format, the journal and the MQTT uplink."""
