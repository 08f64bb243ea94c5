"""When each picture was really taken."""
