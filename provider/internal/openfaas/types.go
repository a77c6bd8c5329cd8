// Package openfaas has the wire types of the OpenFaaS API, and the rules for their values.
package openfaas

import "time"

// Settings are what a deployment says of a function, and its status repeats.
type Settings struct {
	Image                  string            `json:"image"`
	Namespace              string            `json:"namespace"`
	EnvProcess             string            `json:"envProcess,omitempty"`
	EnvVars                map[string]string `json:"envVars,omitzero"`
	Constraints            []string          `json:"constraints,omitzero"`
	Secrets                []string          `json:"secrets,omitzero"`
	Labels                 map[string]string `json:"labels,omitzero"`
	Annotations            map[string]string `json:"annotations,omitzero"`
	Limits                 *Resources        `json:"limits,omitempty"`
	Requests               *Resources        `json:"requests,omitempty"`
	ReadOnlyRootFilesystem bool              `json:"readOnlyRootFilesystem"`
}

// Resources are quantities as Kubernetes writes them.
type Resources struct {
	Memory string `json:"memory,omitempty"`
	CPU    string `json:"cpu,omitempty"`
}

// A FunctionDeployment creates or replaces a function.
type FunctionDeployment struct {
	Service string `json:"service"`
	Settings
}

// A FunctionStatus describes a function.
type FunctionStatus struct {
	Name string `json:"name"`
	Settings
	InvocationCount   uint64         `json:"invocationCount"`
	Replicas          int            `json:"replicas"`
	AvailableReplicas int            `json:"availableReplicas"`
	CreatedAt         time.Time      `json:"createdAt"`
	Usage             *FunctionUsage `json:"usage,omitempty"`
}

// A FunctionUsage is the sum over a function's replicas.
type FunctionUsage struct {
	CPU              float64 `json:"cpu"` // in thousandths of one, over the last second
	TotalMemoryBytes int64   `json:"totalMemoryBytes"`
}

// A DeleteFunctionRequest names a function to remove.
type DeleteFunctionRequest struct {
	FunctionName string `json:"functionName"`
	Namespace    string `json:"namespace"`
}

// A ScaleServiceRequest sets the number of a function's replicas.
type ScaleServiceRequest struct {
	ServiceName string `json:"serviceName"`
	Namespace   string `json:"namespace"`
	Replicas    int    `json:"replicas"`
}

// A Secret has its value as text or as bytes. In a list it has neither.
type Secret struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Value     string `json:"value,omitempty"`
	RawValue  []byte `json:"rawValue,omitempty"`
}

// A FunctionNamespace describes a namespace.
type FunctionNamespace struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// A LogMessage is a line that a replica has printed.
type LogMessage struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Instance  string    `json:"instance"`
	Timestamp time.Time `json:"timestamp"`
	Text      string    `json:"text"`
}

// A GatewayInfo is the answer of /system/info.
type GatewayInfo struct {
	Provider ProviderInfo `json:"provider"`
	Version  VersionInfo  `json:"version"`
	Arch     string       `json:"arch"`
}

// A ProviderInfo names the provider.
type ProviderInfo struct {
	Name          string      `json:"provider"`
	Orchestration string      `json:"orchestration"`
	Version       VersionInfo `json:"version"`
}

// A VersionInfo names a build.
type VersionInfo struct {
	SHA     string `json:"sha"`
	Release string `json:"release"`
}
