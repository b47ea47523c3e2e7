module github.com/lnk-sandbox/lnk

go 1.26
