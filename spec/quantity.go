package spec

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Bytes is an amount of memory.
type Bytes int64

// byteUnits are the powers of 1024, in order.
const byteUnits = "KMGT"

// parseBytes reads such forms as 512M, 1.5G and 2GiB. Every unit is a power of 1024.
func parseBytes(text string) (Bytes, error) {
	number := strings.TrimRight(text, lower+upper+" ")
	scale := byteScale(strings.ToUpper(strings.TrimSpace(text[len(number):])))
	amount, err := strconv.ParseFloat(number, 64)
	if amount *= scale; err != nil || !madeOf(number, digits+".") || amount < 1 || amount > 1<<53 {
		return 0, refuse("%s is not an amount of memory", quote(text)).fix(`write one above zero, such as "512M" or "2G"`)
	}
	return Bytes(amount), nil
}

// byteScale returns 0 for a unit that it does not know.
func byteScale(unit string) float64 {
	if unit == "" || unit == "B" {
		return 1
	}
	power := strings.IndexByte(byteUnits, unit[0]) + 1
	if rest := unit[1:]; power == 0 || rest != "" && rest != "B" && rest != "I" && rest != "IB" {
		return 0
	}
	return math.Pow(1024, float64(power))
}

// String uses the largest unit that is exact.
func (b Bytes) String() string {
	unit := ""
	for i := 0; i < len(byteUnits) && b != 0 && b%1024 == 0; i++ {
		b, unit = b/1024, byteUnits[i:i+1]
	}
	return strconv.FormatInt(int64(b), 10) + unit
}

// Duration is a length of time.
type Duration time.Duration

// parseDuration reads such forms as 90s, 10m and 1h30m.
func parseDuration(text string) (Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, refuse("%s is not a length of time", quote(text)).
			fix(`write one above zero, with its unit, such as "90s", "10m" or "1h30m"`)
	}
	return Duration(d), nil
}

// String leaves out the zeros of time.Duration's form: 10m, not 10m0s.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return 0, refuse("%s is not a whole number from 1 to %d", quote(text), math.MaxInt32).
			fix("write one, or leave it out for no limit")
	}
	return int(n), nil
}

// A cgroup's quota is at least 1 ms of each 100 ms.
const (
	minCPUs = 0.01
	maxCPUs = 65536
)

func parseCPUs(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || n < minCPUs || n > maxCPUs {
		return 0, refuse("%s is not a number of processors", quote(text)).
			fix("write one from %v to %v, such as 2 or 0.5", minCPUs, maxCPUs)
	}
	return n, nil
}

func formatCPUs(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
