package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart draws each ratio to the best peer as a bar, in SVG.
func chart(results []result) string {
	const width, left, longest, top, barHeight, spacing = 900, 340, 400, 56, 18, 12
	type bar struct {
		label, metric string
		ratio         float64
		headline      bool
	}
	var bars []bar
	highest := 1.0
	for _, r := range results {
		for _, e := range r.entries {
			for i, m := range r.compared {
				if ratio := r.ratio(e, m); !math.IsNaN(ratio) {
					bars = append(bars, bar{r.name, m.title, ratio, i == 0})
					highest = max(highest, ratio)
				}
			}
		}
	}
	// One ratio in the hundreds must not flatten the rest: its bar is cut short.
	unit := longest / min(highest, 10)

	var body strings.Builder
	y := top
	for _, b := range bars {
		colour := "#9ecae1"
		if b.headline {
			colour = "#2171b5"
			y += spacing
			fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-8, y+13, html.EscapeString(b.label))
		}
		if b.ratio < 1 {
			colour = "#e6550d"
		}
		length := min(max(b.ratio, 0)*unit, longest)
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", left, y, length, barHeight-2, colour)
		fmt.Fprintf(&body, "<text x=\"%.1f\" y=\"%d\">%.2fx %s</text>\n", left+max(length, unit)+6, y+13, b.ratio, html.EscapeString(b.metric))
		y += barHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="26" font-size="16" font-weight="bold">How many times better pubsub is than the best peer</text>
%[3]s<path d="M%.1[4]f %[5]dV%[6]d" stroke="black" stroke-dasharray="4 3"/>
<text x="%.1[4]f" y="%[5]d" dy="-4" text-anchor="middle">best peer</text>
</svg>
`, width, y+2*spacing, &body, left+unit, top, y+spacing/2)
}
