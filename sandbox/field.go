package sandbox

// Field says how one field of config.json is held.
type Field struct {
	Name string `json:"name"`
	// Verdict is "enforced", "partial" or "refused".
	Verdict string `json:"verdict"`
	How     string `json:"how"`
}
