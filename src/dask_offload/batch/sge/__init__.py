"""Grid Engine: Son of Grid Engine, and its commercial and open relatives."""
