module github.com/lnk-sandbox/lnk

go 1.26.0

require (
	github.com/agnivade/levenshtein v1.2.2
	golang.org/x/net v0.64.0
)

require golang.org/x/text v0.45.0 // indirect
