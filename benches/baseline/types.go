package main

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
)

var semantic = equality.Semantic

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(appsv1.AddToScheme(scheme))
	for version, types := range map[schema.GroupVersion][]runtime.Object{
		{Group: "lemming.openconfig.net", Version: "v1alpha1"}: {&Lemming{}, &LemmingList{}},
		{Group: "bench.operule.dev", Version: "v1"}:            {&App{}, &AppList{}},
	} {
		scheme.AddKnownTypes(version, types...)
		metav1.AddToGroupVersion(scheme, version)
	}
	return scheme
}

type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image    string `json:"image"`
		Replicas int32  `json:"replicas"`
		Greeting string `json:"greeting"`
	} `json:"spec"`
	Status AppStatus `json:"status"`
}

type AppStatus struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	Available          int32 `json:"available"`
}

type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []App `json:"items"`
}

type Lemming struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image          string                      `json:"image,omitempty"`
		Command        string                      `json:"command,omitempty"`
		Args           []string                    `json:"args,omitempty"`
		InitImage      string                      `json:"initImage,omitempty"`
		InterfaceCount int                         `json:"interfaceCount,omitempty"`
		InitSleep      int                         `json:"initSleep,omitempty"`
		Ports          map[string]Port             `json:"ports,omitempty"`
		TLS            *TLS                        `json:"tls,omitempty"`
		Env            []corev1.EnvVar             `json:"env,omitempty"`
		Resources      corev1.ResourceRequirements `json:"resources,omitzero"`
	} `json:"spec"`
	Status LemmingStatus `json:"status"`
}

type Port struct {
	InnerPort int32 `json:"innerPort"`
	OuterPort int32 `json:"outerPort"`
}

type TLS struct {
	SelfSigned struct {
		CommonName string `json:"commonName"`
		KeySize    int    `json:"keySize"`
	} `json:"selfSigned,omitzero"`
}

type LemmingStatus struct {
	Phase   string `json:"phase"`
	Message string `json:"message"`
}

type LemmingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Lemming `json:"items"`
}

func (in *App) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func (in *Lemming) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.Resources.DeepCopyInto(&out.Spec.Resources)
	out.Spec.Args, out.Spec.Ports = slices.Clone(in.Spec.Args), maps.Clone(in.Spec.Ports)
	out.Spec.Env = slices.Clone(in.Spec.Env)
	for i := range in.Spec.Env {
		in.Spec.Env[i].DeepCopyInto(&out.Spec.Env[i])
	}
	if in.Spec.TLS != nil {
		out.Spec.TLS = ptr.To(*in.Spec.TLS)
	}
	return &out
}

func (in *AppList) DeepCopyObject() runtime.Object {
	out := &AppList{TypeMeta: in.TypeMeta, ListMeta: *in.ListMeta.DeepCopy()}
	for i := range in.Items {
		out.Items = append(out.Items, *copyOf(&in.Items[i]))
	}
	return out
}

func (in *LemmingList) DeepCopyObject() runtime.Object {
	out := &LemmingList{TypeMeta: in.TypeMeta, ListMeta: *in.ListMeta.DeepCopy()}
	for i := range in.Items {
		out.Items = append(out.Items, *copyOf(&in.Items[i]))
	}
	return out
}
