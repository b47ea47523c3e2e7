//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// printTable prints rows whose cells are parted by tabs.
func printTable(title string, rows []string) {
	fmt.Println(title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, "  "+row)
	}
	_ = w.Flush()
	fmt.Println()
}

// quantile is the value that the given share of the samples lies below.
func quantile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(share*float64(len(samples)))]
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }
