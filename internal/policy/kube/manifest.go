package kube

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Job is a manifest. The few Kubernetes types that it needs are declared here, since k8s.io/api would slow every start of lnk.
type Job struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       jobSpec  `yaml:"spec"`
}

type metadata struct {
	Name        text            `yaml:"name,omitempty"`
	Labels      map[string]text `yaml:"labels"`
	Annotations map[string]text `yaml:"annotations,omitempty"`
}

type jobSpec struct {
	CompletionMode       string      `yaml:"completionMode"`
	Completions          int         `yaml:"completions"`
	Parallelism          int         `yaml:"parallelism"`
	BackoffLimitPerIndex int         `yaml:"backoffLimitPerIndex"`
	Template             podTemplate `yaml:"template"`
}

type podTemplate struct {
	Metadata metadata `yaml:"metadata"`
	Spec     podSpec  `yaml:"spec"`
}

type podSpec struct {
	RestartPolicy                string          `yaml:"restartPolicy"`
	HostUsers                    *bool           `yaml:"hostUsers,omitempty"`
	AutomountServiceAccountToken bool            `yaml:"automountServiceAccountToken"`
	EnableServiceLinks           bool            `yaml:"enableServiceLinks"`
	NodeSelector                 map[string]text `yaml:"nodeSelector"`
	SecurityContext              podSecurity     `yaml:"securityContext,omitempty"`
	Containers                   []container     `yaml:"containers"`
	Volumes                      []volume        `yaml:"volumes"`
}

type podSecurity struct {
	FSGroup             int    `yaml:"fsGroup,omitempty"`
	FSGroupChangePolicy string `yaml:"fsGroupChangePolicy,omitempty"`
}

type container struct {
	Name            string          `yaml:"name"`
	Image           text            `yaml:"image"`
	Command         []text          `yaml:"command,flow"`
	Args            []text          `yaml:"args,flow,omitempty"`
	WorkingDir      string          `yaml:"workingDir"`
	Env             []variable      `yaml:"env"`
	Resources       resources       `yaml:"resources,omitempty"`
	SecurityContext securityContext `yaml:"securityContext"`
	VolumeMounts    []volumeMount   `yaml:"volumeMounts"`
}

type variable struct {
	Name      text        `yaml:"name"`
	Value     text        `yaml:"value,omitempty"`
	ValueFrom valueSource `yaml:"valueFrom,omitempty"`
}

type valueSource struct {
	FieldRef     *fieldRef  `yaml:"fieldRef,omitempty"`
	SecretKeyRef *secretRef `yaml:"secretKeyRef,omitempty"`
}

type fieldRef struct {
	FieldPath string `yaml:"fieldPath"`
}

type secretRef struct {
	Name     text `yaml:"name"`
	Key      text `yaml:"key"`
	Optional bool `yaml:"optional,omitempty"`
}

// resources has no requests, so Kubernetes takes them to be the limits.
type resources struct {
	Limits map[string]text `yaml:"limits,omitempty"`
}

type securityContext struct {
	RunAsNonRoot             bool         `yaml:"runAsNonRoot"`
	RunAsUser                int          `yaml:"runAsUser"`
	RunAsGroup               int          `yaml:"runAsGroup"`
	AllowPrivilegeEscalation bool         `yaml:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool         `yaml:"readOnlyRootFilesystem"`
	Capabilities             capabilities `yaml:"capabilities,flow"`
	ProcMount                string       `yaml:"procMount,omitempty"`
	SeccompProfile           nodeProfile  `yaml:"seccompProfile,flow"`
	AppArmorProfile          nodeProfile  `yaml:"appArmorProfile,flow,omitempty"`
}

type capabilities struct {
	Drop []string `yaml:"drop"`
}

type nodeProfile struct {
	Type             string `yaml:"type"`
	LocalhostProfile text   `yaml:"localhostProfile,omitempty"`
}

type volumeMount struct {
	Name      string `yaml:"name"`
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly,omitempty"`
}

type volume struct {
	Name        string       `yaml:"name"`
	EmptyDir    *struct{}    `yaml:"emptyDir,omitempty"`
	Claim       *claim       `yaml:"persistentVolumeClaim,omitempty"`
	DownwardAPI *downwardAPI `yaml:"downwardAPI,omitempty"`
}

type claim struct {
	ClaimName text `yaml:"claimName"`
}

type downwardAPI struct {
	Items []downwardFile `yaml:"items"`
}

type downwardFile struct {
	Path     string   `yaml:"path"`
	FieldRef fieldRef `yaml:"fieldRef"`
}

// text is a string that the user chose. It is always quoted, since Kubernetes reads YAML 1.1, where `no` and `1_0` are not strings.
type text string

func (t text) MarshalYAML() (any, error) {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: string(t), Style: yaml.DoubleQuotedStyle}
	unusual := func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }
	if strings.HasPrefix(node.Value, policyHead) && !strings.ContainsFunc(node.Value, unusual) {
		node.Style = yaml.LiteralStyle // for those who review the policy
	}
	return node, nil
}

// YAML returns the manifest as people read it.
func (j *Job) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(j); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// MarshalJSON returns the same object as YAML does.
func (j *Job) MarshalJSON() ([]byte, error) {
	text, err := j.YAML()
	if err != nil {
		return nil, err
	}
	var object map[string]any
	if err := yaml.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}
