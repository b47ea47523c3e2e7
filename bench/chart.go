//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

type bar struct {
	name  string
	value float64
}

// barChart draws bars to one scale, as SVG. The first, lnk's, stands out.
func barChart(title string, bars []bar) string {
	const width, left, longest, row = 720, 160, 490, 28
	most := 0.0
	for _, b := range bars {
		most = max(most, b.value)
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="22" font-weight="bold">%s</text>
`, width, (len(bars)+1)*row+14, left, html.EscapeString(title))
	colour := "#1f6feb"
	for i, b := range bars {
		top, length := (i+1)*row+8, b.value/most*longest
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="20" fill="%s"/><text x="%.1f" y="%[2]d">%.1[9]f</text>
`, left-8, top+15, html.EscapeString(b.name), left, top, length, colour, left+length+6, b.value)
		colour = "#9aa4b2"
	}
	return svg.String() + "</svg>\n"
}
