"""The Spark session, the Delta tables, the tagging UDF and the Spark runner."""
