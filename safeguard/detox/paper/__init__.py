"""The parts of He and Bourgoing's eleven pipelines. They need the `local` extra."""
