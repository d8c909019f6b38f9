package main

import (
	"context"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

type apps struct{ client.Client }

func startApps(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).
		For(&App{}, onEdit).
		Owns(&corev1.ConfigMap{}, afterCreation).
		Owns(&appsv1.Deployment{}, builder.WithPredicates(predicate.Funcs{CreateFunc: never, UpdateFunc: mattersToApp})).
		Complete(apps{manager.GetClient()})
}

// mattersToApp drops the status updates that an App does not show.
func mattersToApp(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*appsv1.Deployment), update.ObjectNew.(*appsv1.Deployment)
	return before.Generation != after.Generation || before.Status.AvailableReplicas != after.Status.AvailableReplicas
}

func (r apps) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.Get(ctx, request.NamespacedName, app); err != nil || app.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.config(ctx, app); err != nil {
		return ctrl.Result{}, err
	}
	available, err := r.server(ctx, app)
	status := AppStatus{ObservedGeneration: app.Generation, Available: available}
	if err != nil || app.Status == status {
		return ctrl.Result{}, err
	}
	app = copyOf(app)
	app.Status = status
	return ctrl.Result{}, ignoreConflict(r.Status().Update(ctx, app))
}

func (r apps) config(ctx context.Context, app *App) error {
	want := &corev1.ConfigMap{
		ObjectMeta: childMeta(app, app.Name, nil),
		Data:       map[string]string{"greeting": app.Spec.Greeting, "edition": "first"},
	}
	live := &corev1.ConfigMap{}
	if found, err := getOrCreate(ctx, r, app, want, live); !found || maps.Equal(live.Data, want.Data) {
		return err
	}
	live = copyOf(live)
	live.Data = want.Data
	return r.Update(ctx, live)
}

func (r apps) server(ctx context.Context, app *App) (available int32, err error) {
	selector := map[string]string{"app": app.Name}
	containers := []corev1.Container{{
		Name:  "server",
		Image: app.Spec.Image,
		Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
		EnvFrom: []corev1.EnvFromSource{{
			ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: app.Name}},
		}},
	}}
	want := &appsv1.Deployment{
		ObjectMeta: childMeta(app, app.Name, nil),
		Spec: appsv1.DeploymentSpec{
			Replicas: ptr.To(app.Spec.Replicas),
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector},
				Spec:       corev1.PodSpec{Containers: containers},
			},
		},
	}
	live := &appsv1.Deployment{}
	found, err := getOrCreate(ctx, r, app, want, live)
	if found && (*live.Spec.Replicas != app.Spec.Replicas || !sameContainers(containers, live.Spec.Template.Spec.Containers)) {
		live = copyOf(live)
		live.Spec.Replicas, live.Spec.Template.Spec.Containers = want.Spec.Replicas, containers
		err = r.Update(ctx, live)
	}
	return live.Status.AvailableReplicas, err
}
