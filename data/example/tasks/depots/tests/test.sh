# Each "ok" or "not ok" line is tallied in the report. The last command's exit code is the grade.
same() { [ "$($2 depots.csv)" = "$($2 /tests/expected.csv)" ] && echo "ok - $1" || echo "not ok - $1"; }
same "the header" "head -n 1"
same "the row count" "tail -n 1"
same "the whole file" cat
diff /tests/expected.csv depots.csv
