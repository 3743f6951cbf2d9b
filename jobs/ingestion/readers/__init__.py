"""One reader for each input format. Only `spark_sources` imports pyspark."""
