"""Files of records: their formats and their places. Only a worker or the command line imports
`codecs` and `storage`, whose libraries start threads."""
