"""Plain values and pure logic, shared by backends and the engine."""
