"""The Supervisor: modes, guards, ramps and blends around the policies of one robot."""
