"""What any part needs: errors, files, progress, reading, and the stored formats."""
